"""Models, prices and provider profiles: quirks as data, never as branches on a name."""
