hcomm_add_folders(
    operations transport
    IF HCOMM_TEST_FAULTS faults
    IF HCOMM_EVERY_PART diag extensions floor limits release setup_faults soft_roce)
