-- The charge to make, as JSON, if a hold's node dies. The first schema may have it as the last of the accounts.
alter table holds add column lost bytea;
update holds set lost = accounts[cardinality(accounts)] where position('{' in accounts[cardinality(accounts)]) = 1;
