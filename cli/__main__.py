from mullover.cli.main import main

main()
