from graftmt.cli.main import main

raise SystemExit(main())
