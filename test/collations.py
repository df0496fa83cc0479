"""Collations that sort and compare unlike bytes. A server without ICU gets plainer ones."""

COLLATIONS = """DO $$ BEGIN
  IF EXISTS (SELECT FROM pg_collation WHERE collname = 'und-x-icu') THEN
    CREATE COLLATION linguistic FROM "und-x-icu";
    CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
  ELSE
    CREATE COLLATION linguistic (locale = 'C.UTF-8');
    CREATE COLLATION caseless FROM linguistic;
  END IF;
END $$"""
