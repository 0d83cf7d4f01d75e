from django.dispatch import Signal

#: Sent once for each new request, after it is stored, with `approval` and `url`.
approval_requested = Signal()
