hcomm_add_folders(core group tools IF HCOMM_BUILD_LAYERS layers)
