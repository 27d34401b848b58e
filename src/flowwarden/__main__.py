from flowwarden.cli.main import main

main()
