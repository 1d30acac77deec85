fn main() -> std::process::ExitCode {
    sluicegate::cli::main()
}
