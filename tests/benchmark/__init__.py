"""The benchmark. Timings are noisy, so each figure compares interleaved rounds of one run."""
