# A user's project, which must find the installed library.
cmake_minimum_required(VERSION 3.16)
project(user C CXX)
find_package(MPI 5.0 REQUIRED COMPONENTS C CXX)
add_executable(environment ../environment.c)
target_link_libraries(environment MPI::MPI_C)
enable_testing()
add_test(NAME environment COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:environment>)
