# Builds the layers in the current directory. mpi/install runs it, and gives GENERATOR and FC.
# `source` is a link to the package, whose own path may have spaces.
CFLAGS ?= -O1
c := source/layers/c
flags := -std=gnu11 -Wall -fPIC -fexceptions -fvisibility=hidden -fno-plt -Isource/include -I$(c)
shared := layer callbacks fortran fortran_calls
foreign := $(shared) foreign c_calls
link = $(CC) -shared -Wl,-soname,$@,-z,defs,-z,nodelete $(LDFLAGS) $^ -o $@ -ldl -pthread

libshmlink_redirect.so: $(c)/redirect.c
	$(CC) $(CFLAGS) -Wall -ffreestanding -fno-stack-protector -fPIC -shared -nostdlib $< -o $@ -Wl,--as-needed -lgcc -lc
libmpi.so.12: $(foreign:%=mpich/%.o) mpich/mpich.o
	$(link)
libmpi.so.40: $(foreign:%=openmpi/%.o) openmpi/openmpi.o
	$(link)
libshmlink_fortran.so.1: $(shared:%=fortran/%.o) fortran/mpi.o
	$(link)

%/values.h:
	mkdir -p $* && "$$GENERATOR" $* $*
fortran/mpi.o: fortran/values.h
	cd fortran && $(FC) -O2 -fPIC -c mpi.f90

.SECONDARY:
.SECONDEXPANSION:
%.o: $$(@D)/values.h
	$(CC) $(CFLAGS) $(flags) -I$(@D) -c $(firstword $(wildcard $(c)/$(*F).c) $*.c) -o $@
