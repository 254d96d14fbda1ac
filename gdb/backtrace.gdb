# Every thread's stack, the main thread first. By hand:
#   gdb -nx -batch -ix init.gdb -p PID -x backtrace.gdb
set print frame-arguments scalars
set print entry-values no
set backtrace limit 256
thread apply all -ascending -c backtrace
