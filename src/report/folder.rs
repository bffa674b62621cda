//! The folder of results. A new result replaces the last one, and touches no file that rollsim did not write.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use sha2::{Digest, Sha256};

/// Lists the files of the last result. Manifests are listed with a digest, since users go on to edit them.
const LISTING: &str = ".rollsim-files";

type Write<'a> = Box<dyn FnOnce(&Path) -> io::Result<()> + Send + 'a>;

pub struct File<'a> {
    name: String,
    write: Write<'a>,
}

impl<'a> File<'a> {
    pub fn new(name: impl Into<String>, write: impl FnOnce(&Path) -> io::Result<()> + Send + 'a) -> Self {
        Self { name: name.into(), write: Box::new(write) }
    }

    pub fn text(name: impl Into<String>, text: String) -> Self {
        Self::new(name, move |path| fs::write(path, text))
    }
}

fn fingerprint(path: &Path) -> String {
    let bytes = path.extension().filter(|extension| *extension == "yaml").and_then(|_| fs::read(path).ok());
    bytes
        .map(|bytes| Sha256::digest(bytes).iter().take(8).map(|byte| format!("{byte:02x}")).collect())
        .unwrap_or_default()
}

/// The files of the last result that may be replaced.
fn own_files(folder: &Path, inputs: &[PathBuf]) -> BTreeMap<String, String> {
    let inputs: Vec<_> = inputs.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let listing = fs::read_to_string(folder.join(LISTING)).unwrap_or_default();
    let entries = listing.lines().map(|line| line.split_once(' ').unwrap_or((line, "")));
    let is_own = |(name, digest): &(&str, &str)| {
        let path = folder.join(name);
        path.file_name().is_some_and(|file| file == *name)
            && path.is_file()
            && fingerprint(&path) == *digest
            && path.canonicalize().is_ok_and(|path| !inputs.contains(&path))
    };
    entries.filter(is_own).map(|(name, digest)| (name.into(), digest.into())).collect()
}

fn refusal(path: &Path) -> io::Error {
    io::Error::other(format!(
        "{} is not from an earlier result, or is an input; move it, or choose another --out",
        path.display()
    ))
}

/// Refuses, before any long work, a folder that could not take a result.
pub fn check_folder(folder: &Path) -> io::Result<()> {
    let summary = folder.join("summary.json");
    match folder.ancestors().find(|path| path.exists()) {
        Some(path) if !path.is_dir() => Err(io::Error::other(format!("{} is not a folder", path.display()))),
        _ if summary.exists() && !own_files(folder, &[]).contains_key("summary.json") => Err(refusal(&summary)),
        _ => Ok(()),
    }
}

/// Everything is written aside first, so that a failure leaves the last result whole.
pub fn replace(folder: &Path, mut files: Vec<File>, inputs: &[PathBuf]) -> io::Result<Vec<String>> {
    let own = own_files(folder, inputs);
    let is_free = |name: &String| own.contains_key(name) || folder.join(name).symlink_metadata().is_err();
    for file in files.iter_mut().filter(|file| !is_free(&file.name)) {
        let stem = file.name.strip_suffix(".yaml").ok_or_else(|| refusal(&folder.join(&file.name)))?;
        file.name = (2..).map(|number| format!("{stem}-{number}.yaml")).find(is_free).unwrap_or_default();
    }
    fs::create_dir_all(folder)?;
    let aside = tempfile::Builder::new().prefix(".rollsim-").tempdir_in(folder)?;
    let names: Vec<_> = files.iter().map(|file| file.name.clone()).collect();
    files.into_par_iter().with_max_len(1).try_for_each(|file| (file.write)(&aside.path().join(&file.name)))?;

    let list = |entries: &BTreeMap<String, String>| {
        let text: String =
            entries.iter().map(|(name, digest)| format!("{name} {digest}").trim_end().to_owned() + "\n").collect();
        fs::write(aside.path().join(LISTING), text)
            .and_then(|()| fs::rename(aside.path().join(LISTING), folder.join(LISTING)))
    };
    let new: BTreeMap<_, _> = names.iter().map(|name| (name.clone(), fingerprint(&aside.path().join(name)))).collect();
    // While the files change places, both sets are listed.
    list(&own.clone().into_iter().chain(new.clone()).collect())?;
    own.keys().filter(|name| !new.contains_key(*name)).try_for_each(|name| fs::remove_file(folder.join(name)))?;
    names.iter().try_for_each(|name| fs::rename(aside.path().join(name), folder.join(name)))?;
    list(&new).map(|()| names)
}
