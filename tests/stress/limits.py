"""The numbers that the server and the checks share."""

WORKERS = 4
# Also the threads of each worker, so that no call queues behind another.
CLIENTS = 8
PLANE_TIMEOUT = 2
DATABASE_TIMEOUT = 4
# The key set's clock runs this much faster, so that its keys fall due during every fault.
KEY_CLOCK_SPEED = 15
KEY_LIFE = 30 / KEY_CLOCK_SPEED
PATIENCE = 60
MAX_GROWTH_MB = 48
