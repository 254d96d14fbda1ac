fn main() -> std::process::ExitCode {
    h5repro::main()
}
