from tailwatch.cli.main import main

main()
