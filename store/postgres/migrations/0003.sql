-- Each write and each node states its format. A daemon of format 1 does not, so it can no longer write or join,
-- even if it was only out of touch during the upgrade.
alter table receipts add column format int not null default 1;
alter table receipts alter column format drop default;
alter table nodes add column format int not null default 1;
alter table nodes alter column format drop default;
