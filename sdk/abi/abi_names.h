/* Names of the ABI's numbers, without their prefixes. An unknown number is "unknown". */
#ifndef ABI_NAMES_H
#define ABI_NAMES_H

#include <stdint.h>

const char *abi_result_name(int32_t result);
const char *abi_status_name(int32_t status);
const char *abi_data_type_name(int32_t type);
const char *abi_reduce_op_name(int32_t op);
const char *abi_transfer_type_name(int32_t type);

/* Bytes in an element; 0 for a number that is no type. */
uint32_t abi_data_type_size(int32_t type);

/* The enum abi_effect bits of a batch entry; 0 for a number that is no transfer type. */
uint32_t abi_transfer_type_effects(int32_t type);

#endif
