hcomm_add_folders(IF HCOMM_PLUGIN_HCCN diag IF HCOMM_EVERY_PART rdma ub)
