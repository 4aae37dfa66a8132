"""Is a schedule faster, and is it still right? The tuner and fix trials both ask here."""
