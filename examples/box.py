"""A box for `walshlearn learn --command "python examples/box.py" --inputs 40`."""

import sys

for line in sys.stdin:
    x = [bit == "1" for bit in line.strip()]
    alarm = (x[0] and x[3]) != x[17]
    pump = x[5] or (x[6] and not x[39])
    print(f"{alarm:d}{pump:d}", flush=True)
