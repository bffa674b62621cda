//! kubectl's flags. Every command takes them all.

use super::change::PatchType;
use crate::model::Time;

macro_rules! flags {
    ($($(#[$attribute:meta])* $name:ident: $type:ty,)* ; switches $($switch:ident $(or $alias:literal)?),* ; ignored $($ignored:ident),*) => {
        #[derive(clap::Parser)]
        #[command(disable_help_flag = true, args_override_self = true)]
        pub struct Flags {
            $($(#[$attribute])* pub $name: $type,)*
            $(#[arg(long, $(alias = $alias,)? num_args = 0..=1, require_equals = true, default_missing_value = "true")] pub $switch: Option<bool>,)*
            $(#[arg(long)] $ignored: Vec<String>,)*
        }
    };
}

flags! {
    words: Vec<String>,
    #[arg(short, long)] namespace: Option<String>,
    #[arg(short = 'A', long)] all_namespaces: bool,
    #[arg(short = 'l', long)] selector: Option<String>,
    #[arg(short, long)] filename: Vec<String>,
    #[arg(long)] all: bool,
    #[arg(long)] timeout: Option<Time>,
    #[arg(long)] replicas: Option<u32>,
    #[arg(long)] min: Option<u32>,
    #[arg(long)] max: Option<u32>,
    #[arg(long)] cpu_percent: Option<u32>,
    #[arg(short, long)] patch: Option<String>,
    #[arg(long)] patch_file: Option<String>,
    #[arg(long, default_value = "strategic")] r#type: PatchType,
    #[arg(short, long, default_value = "*")] containers: String,
    #[arg(short, long)] env: Vec<String>,
    #[arg(long, value_delimiter = ',')] limits: Vec<String>,
    #[arg(long, value_delimiter = ',')] requests: Vec<String>,
    #[arg(long, default_value_t = 0)] to_revision: u32,
    #[arg(long, default_value_t = -1, allow_negative_numbers = true)] grace_period: i64,
    #[arg(long, num_args = 0..=1, require_equals = true, default_value_t = false, default_missing_value = "true", action = clap::ArgAction::Set)] force: bool,
    #[arg(long)] now: bool,
    #[arg(long)] full: bool,
    #[arg(long)] disable_eviction: bool,
    #[arg(long)] pod_selector: Option<String>,
    #[arg(long)] cascade: Option<String>,
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "client")] dry_run: Option<String>,
    #[arg(short, long)] output: Option<String>,
    ; switches wait, watch, ignore_not_found, ignore_daemonsets, delete_emptydir_data or "delete-local-data",
        overwrite or "record", server_side or "force-conflicts", validate or "save-config"
    ; ignored context, kubeconfig, field_manager, from_literal, from_file, from_env_file, cert, key, docker_server,
        docker_username, docker_password, docker_email, subresource, request_timeout
}
