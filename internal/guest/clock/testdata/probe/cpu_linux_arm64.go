package main

import "time"

func cycles() uint64 { return uint64(time.Now().UnixNano()) }

func hasHardwareRandom() bool { return false }
