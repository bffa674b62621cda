//! The `rollsim` command.

fn main() -> std::process::ExitCode {
    rollsim::main()
}
