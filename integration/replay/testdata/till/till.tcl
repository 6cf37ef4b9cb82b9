# A total on the line of a clock, and a list that changes with it.

wm geometry . 500x200+20+20
font configure TkDefaultFont -family {DejaVu Sans} -size -14
set total 0

proc tick {} {
    .status configure -text "[clock format [clock seconds] -format {%a %d %b %l:%M:%S %p}]  total $::total"
    after 500 tick
}

place [label .status] -x 20 -y 20
place [label .items -textvariable items] -x 20 -y 100
bind . <space> {incr total 7; append items "lamp "; after cancel tick; tick}
tick
