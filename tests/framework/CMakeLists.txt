hcomm_add_folders(core tools IF HCOMM_BUILD_LAYERS layers)
