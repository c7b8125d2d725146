-- Compliance with the plan.

CREATE MACRO score(ok, empty, wrong_product) AS ok / nullif(ok + empty + wrong_product, 0);

-- Each planned bay at each visit, from the part that has most of it in place. One that was not seen is drawn the way up
-- that most of its store's were found to be.
CREATE TABLE bays AS
SELECT part, n, visit, store, date, number, statuses, if(upward IS NULL, NULL, len(extras)) AS unplanned,
    coalesce(upward, avg(upward::INT) OVER (PARTITION BY shop) > 0.5, false) AS upward
FROM plan.bays JOIN parts USING (part)
QUALIFY row_number() OVER (PARTITION BY visit, number ORDER BY statuses[1] DESC NULLS LAST, part) = 1;

CREATE VIEW planograms AS
SELECT store, date, bay, len(facings) AS planned, coalesce(statuses[1], 0) AS ok, coalesce(statuses[2], 0) AS empty,
    coalesce(statuses[3], 0) AS wrong_product, coalesce(statuses[4], 0) AS unknown,
    coalesce(statuses[5], len(facings)) AS not_seen, unplanned, rounded(score(ok, empty, wrong_product), 10000) AS score,
    part AS _part, n AS _n, visit AS _visit, number AS _bay
FROM main.bays JOIN planned USING (number);

CREATE VIEW judged AS
SELECT part, n, visit, store, date, bay, own.upward, own.statuses, lowest, facings, verdicts, extras
FROM main.bays own JOIN plan.bays USING (part, n, number) JOIN planned USING (number);

CREATE MACRO level(facing, upward, lowest) AS 1 + if(upward, lowest - facing.level, facing.level);

CREATE VIEW compliance AS
SELECT own.store, own.date, own.bay, wanted.shelf, wanted.position, wanted.product,
    coalesce(verdict.status, 'not_seen') AS status, verdict.found.product AS found, verdict.note,
    level(wanted, upward, lowest) AS level, wanted.tier, wanted."left", wanted."right", section, verdict.found.facing,
    verdict.found.gap, if(verdict.found.box IS NULL, NULL, image) AS image, unnest(corners(verdict.found.box)),
    own.part AS _part, n::BIGINT << 32 | k AS _n, own.visit AS _visit, statuses[5] < planned AS _seen,
    if(verdict.found.box IS NULL, NULL, placed.position) AS _photo
FROM (
    SELECT * EXCLUDE (facings, verdicts, extras), unnest(facings) AS wanted, unnest(verdicts) AS verdict,
        generate_subscripts(facings, 1) AS k, len(facings) AS planned
    FROM judged
) own LEFT JOIN placed ON placed.part = own.part AND content = verdict.found.content;

CREATE VIEW unplanned AS
SELECT own.store, own.date, own.bay, extra.beside.shelf, level(extra.beside, upward, lowest) AS level, extra.found.product,
    section, extra.found.facing, image, unnest(corners(extra.found.box)),
    own.part AS _part, n::BIGINT << 32 | k AS _n, own.visit AS _visit, position AS _photo
FROM (
    SELECT * EXCLUDE (facings, verdicts, extras), generate_subscripts(extras, 1) AS k,
        unnest([{beside: facings[each.beside + 1], found: each.found} FOR each IN extras]) AS extra
    FROM judged
) own JOIN placed ON placed.part = own.part AND content = extra.found.content;
