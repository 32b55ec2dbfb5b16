#include "mock_fabric.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "scratch.h"

static char path[PATH_MAX];
static size_t descriptors;

bool is_roce(void)
{
    return fixture_protocol == COMM_PROTOCOL_ROCE;
}

static size_t ask_mock(const char *name)
{
    static void *library;
    if (library == NULL)
        library = dlopen(is_roce() ? "libibverbs.so.1" : "liburma.so.0", RTLD_NOW);
    assert_non_null(library);
    size_t (*count)(void) = (size_t(*)(void))dlsym(library, name);
    assert_non_null(count);
    return count();
}

size_t mock_refusals(void)
{
    return ask_mock("hcomm_mock_refusals");
}

void use_fabric_text(const char *text)
{
    static unsigned serial;

    unlink(path);
    snprintf(path, sizeof path, "%s/%u.json", scratch_folder(), serial++);
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    for (; *text != '\0'; text++)
        fputc(*text == '\'' ? '"' : *text, file);
    assert_int_equal(fclose(file), 0);
    setenv("HCOMM_MOCK_FABRIC", path, 1);
    descriptors = count_descriptors();
}

void use_fabric(const char *a_keys, const char *b_keys, const char *faults, ...)
{
    const char *kind = is_roce() ? "verbs" : "urma";
    char list[512];
    char text[2048];
    va_list arguments;

    va_start(arguments, faults);
    vsnprintf(list, sizeof list, faults, arguments);
    va_end(arguments);
    snprintf(text, sizeof text,
             "{'version': 1, 'seed': 7, 'faults': [%s], 'devices': ["
             "{'name': 'a', 'kind': '%s', 'addresses': ['%s'] %s},"
             "{'name': 'b', 'kind': '%s', 'addresses': ['%s'] %s %s}]}",
             list, kind, fixture_addresses[0], a_keys, kind, fixture_addresses[1], b_keys,
             is_roce() ? ", 'follows': 'specification'" : "");
    use_fabric_text(text);
}

void use_plain_fabric(void)
{
    use_fabric("", "", " ");
}

void assert_nothing_leaks(struct pair *pair)
{
    close_pair(pair);
    assert_int_equal(ask_mock("hcomm_mock_live_objects"), 0);
    assert_int_equal(count_descriptors(), descriptors);
}

int mock_teardown(void **state)
{
    close_pair(*state);
    const bool clean = ask_mock("hcomm_mock_live_objects") == 0 && count_descriptors() == descriptors;
    fixture_teardown(state);
    return clean ? 0 : -1;
}

/* test_rdma PROTOCOL [CASES], under hcomm-mock run. */
int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    fixture_protocol = (CommProtocol)strtol(argv[1], NULL, 10);
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    int failures = run_engine_tests() + run_fault_tests();
    failures += is_roce() ? run_roce_tests() : 0;
    failures += is_roce() ? 0 : run_ub_tests();
    return failures != 0;
}
