hcomm_add_folders(conform faults info perf transports IF HCOMM_EVERY_PART guide)
