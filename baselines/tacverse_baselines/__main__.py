from tacverse_baselines.cli import main

if __name__ == "__main__":
    main()
