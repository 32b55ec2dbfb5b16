hcomm_add_test(test_mock_urma SOURCES test_mock_urma.c LIBS hcomm_mock_urma)
