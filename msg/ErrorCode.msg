# The values of `error_code` in every response.

uint16 NONE=0
uint16 INTERNAL=1       # A fault in the node; its log has the traceback
uint16 INVALID_INPUT=2
uint16 OVER_LIMIT=3     # The request is over a stated size limit
uint16 NOT_FOUND=4
uint16 STORE=5          # The store cannot be read or written
uint16 STORE_FULL=6
uint16 MODEL=7          # A model that the request needs is missing or failed
uint16 UNAVAILABLE=8    # The node is not active, or a queue is full
uint16 TIMED_OUT=9
