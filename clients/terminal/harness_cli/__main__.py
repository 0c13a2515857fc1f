from harness_cli.main import main

main()
