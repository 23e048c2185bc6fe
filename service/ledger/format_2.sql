-- From format 1 to format 2. A new file is made as format 1 by schema.sql, and then takes the same path.

-- The visitor that a user id was first counted as, in an experiment.
CREATE TABLE visitors (
    experiment TEXT, user INTEGER, visitor INTEGER, PRIMARY KEY (experiment, user)
) WITHOUT ROWID;
-- Lists that gave their last place to a new item.
CREATE TABLE trials (item TEXT PRIMARY KEY, impressions INTEGER) WITHOUT ROWID;

ALTER TABLE offers ADD COLUMN underexposed INTEGER DEFAULT 0;
ALTER TABLE lists ADD COLUMN visitor INTEGER;
-- An index into the experiment's shelves, as `arm` is into its arms.
ALTER TABLE lists ADD COLUMN shelf INTEGER DEFAULT -1;
ALTER TABLE lists ADD COLUMN first_position INTEGER DEFAULT 0;
ALTER TABLE pending ADD COLUMN value REAL DEFAULT 0;

UPDATE users SET vector = vector_from_format_1(vector)
