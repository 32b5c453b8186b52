fn main() -> std::process::ExitCode {
    mooring::main()
}
