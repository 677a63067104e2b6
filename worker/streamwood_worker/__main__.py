from streamwood_worker.cli.app import main

main()
