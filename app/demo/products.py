"""What the generated shop sells. Every name is made up."""

from typing import NamedTuple


class Product(NamedTuple):
    """A kind of product, and the kind that people buy with it."""

    department: str
    shelf: str
    noun: str
    usual_price: float
    goes_with: str


PRODUCTS = (
    Product("Kitchen", "Coffee makers", "Espresso Maker", 89, "Coffee Grinder"),
    Product("Kitchen", "Grinders", "Coffee Grinder", 45, "Mug"),
    Product("Kitchen", "Mugs", "Mug", 12, "Teapot"),
    Product("Kitchen", "Teapots", "Teapot", 32, "Mug"),
    Product("Kitchen", "Knives", "Chef's Knife", 65, "Cutting Board"),
    Product("Kitchen", "Cutting boards", "Cutting Board", 28, "Chef's Knife"),
    Product("Outdoors", "Tents", "Tent", 210, "Sleeping Bag"),
    Product("Outdoors", "Sleeping bags", "Sleeping Bag", 120, "Lantern"),
    Product("Outdoors", "Lanterns", "Lantern", 30, "Tent"),
    Product("Outdoors", "Backpacks", "Backpack", 85, "Water Bottle"),
    Product("Outdoors", "Bottles", "Water Bottle", 18, "Backpack"),
    Product("Outdoors", "Boots", "Hiking Boots", 130, "Backpack"),
    Product("Office", "Keyboards", "Keyboard", 75, "Mouse"),
    Product("Office", "Mice", "Mouse", 35, "Keyboard"),
    Product("Office", "Notebooks", "Notebook", 9, "Fountain Pen"),
    Product("Office", "Pens", "Fountain Pen", 40, "Notebook"),
    Product("Office", "Desks", "Desk", 260, "Desk Lamp"),
    Product("Office", "Lamps", "Desk Lamp", 48, "Notebook"),
    Product("Sport", "Shoes", "Running Shoes", 105, "Running Socks"),
    Product("Sport", "Socks", "Running Socks", 11, "Running Shoes"),
    Product("Sport", "Mats", "Yoga Mat", 38, "Yoga Block"),
    Product("Sport", "Blocks", "Yoga Block", 14, "Yoga Mat"),
    Product("Sport", "Helmets", "Bike Helmet", 70, "Bike Light"),
    Product("Sport", "Bike lights", "Bike Light", 24, "Bike Helmet"),
)
BRANDS = ("Alderby", "Brightfen", "Corvane", "Dunmoor", "Elmwick", "Fjordell", "Greywren", "Hollin")
STYLES = ("Classic", "Compact", "Everyday", "Heritage", "Nordic", "Pro", "Studio", "Travel", "Urban")
COLOURS = ("Black", "Sand", "Olive", "Navy", "Rust", "White", "Slate")
