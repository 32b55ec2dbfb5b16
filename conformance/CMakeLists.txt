hcomm_add_folders(conform control info perf)
