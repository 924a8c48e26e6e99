from fuzz import perf_data_seeds

write_seeds = perf_data_seeds.write_seeds
