package main

import "golang.org/x/sys/cpu"

func cycles() uint64

func hasHardwareRandom() bool { return cpu.X86.HasRDRAND || cpu.X86.HasRDSEED }
