# Copy this folder to start a plugin of your own, on the kit.
cmake_minimum_required(VERSION 3.16)
project(hcomm_nic_starter VERSION 0.1.0 LANGUAGES C)

find_package(HcommNic REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(VERBS REQUIRED IMPORTED_TARGET libibverbs>=1.11)

hcomm_add_plugin(starter SOURCES starter.c LIBS HcommNic::kit PkgConfig::VERBS)

enable_testing()
hcomm_add_conformance_test(hcomm_nic_starter STRICT MOCK)
