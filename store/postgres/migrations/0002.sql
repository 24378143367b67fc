-- The charge to make, as JSON, if a hold's node dies.
alter table holds add column lost bytea;
