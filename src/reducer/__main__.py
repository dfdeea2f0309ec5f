from reducer.cli.main import main

main()
