"""What the hosts for threads and for asyncio have in common, and the base class of their pools."""
