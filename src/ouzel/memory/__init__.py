"""The machine's limits, the plan that divides a budget, and the ledger that holds to it."""

from ouzel.memory.gpu_plan import GpuPlan as GpuPlan
from ouzel.memory.inventory import PAGE_POSITIONS as PAGE_POSITIONS
from ouzel.memory.inventory import RING_TILES as RING_TILES
from ouzel.memory.inventory import Inventory as Inventory
from ouzel.memory.inventory import PageKind as PageKind
from ouzel.memory.inventory import page_count as page_count
from ouzel.memory.inventory import take_inventory as take_inventory
from ouzel.memory.inventory import window_pages as window_pages
from ouzel.memory.ledger import Ledger as Ledger
from ouzel.memory.plan import AMPLE_ROWS as AMPLE_ROWS
from ouzel.memory.plan import MAX_ROWS as MAX_ROWS
from ouzel.memory.plan import SMALLEST_CONTEXT as SMALLEST_CONTEXT
from ouzel.memory.plan import SMALLEST_STEP as SMALLEST_STEP
from ouzel.memory.plan import Layout as Layout
from ouzel.memory.plan import Needs as Needs
from ouzel.memory.plan import Plan as Plan
from ouzel.memory.plan import Spending as Spending
from ouzel.memory.plan import StepSize as StepSize
from ouzel.memory.plan import make_plan as make_plan
