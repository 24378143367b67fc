-- A node says which format of the values it writes. One that knows only format 1 does not, and so can no longer join.
alter table nodes add column format int not null default 1;
alter table nodes alter column format drop default;
