fn main() -> std::process::ExitCode {
    // A broken invariant stops the process before it can write damage, however it was built.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    sluicegate::main()
}
