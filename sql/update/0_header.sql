\echo Use "ALTER EXTENSION live_views UPDATE" to load this file. \quit
