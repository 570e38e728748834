"""Plans: tables, made from the settings and a writer's schema, that tell a walker what to keep and skip."""
