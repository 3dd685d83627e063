from tests.libraries import fragments, genome, lane, odd_folder, rng, save_genome, sequences  # noqa: F401
