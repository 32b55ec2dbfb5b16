/* Gives each case a fabric file of its own. The mock reads a new one once every device is closed. */
#ifndef MOCK_FABRIC_H
#define MOCK_FABRIC_H

#include "rdma_fixture.h"

/*
 * Devices "a" and "b", of the kind under test, on the fixture's two addresses. `a_keys` and `b_keys` are more
 * members of their objects, each led by a comma. In all three, ' stands for ". On verbs, "a" follows
 * Soft-RoCE and "b" the specification.
 */
void use_fabric(const char *a_keys, const char *b_keys, const char *faults, ...)
    __attribute__((format(printf, 3, 4)));
void use_fabric_text(const char *text);
void use_plain_fabric(void);

/* Closes the pair, and checks that the device holds nothing and that no descriptor is left open. */
void assert_nothing_leaks(struct pair *pair);

/* How many calls the mock has refused as misuse. */
size_t mock_refusals(void);

bool is_roce(void);

int mock_teardown(void **state);
#define MOCK_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, mock_teardown)

int run_fault_tests(void);
int run_engine_tests(void);
int run_roce_tests(void);
int run_ub_tests(void);

#endif
