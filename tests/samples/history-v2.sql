BEGIN TRANSACTION;
CREATE TABLE attempts (
        run TEXT, attempt TEXT, workflow TEXT, task TEXT, resource TEXT, host TEXT, job TEXT,
        partition TEXT, verdict TEXT, flag TEXT, cores INTEGER, submitted REAL, start REAL, wait REAL,
        requested_seconds REAL, predicted_seconds REAL, predicted_low REAL, predicted_high REAL,
        predicted_bytes REAL, seconds REAL, cpu_seconds REAL, runnable_seconds REAL,
        peak_bytes INTEGER, read_bytes INTEGER, written_bytes INTEGER,
        family TEXT, member TEXT, base_seconds REAL, PRIMARY KEY (run, attempt));
INSERT INTO "attempts" VALUES('df28c72a','1-1','/home/user/flow/w.toml','make','local','node1',NULL,NULL,'succeeded',NULL,1,1.79820101831439495081e+09,1.79820101833668494228e+09,NULL,NULL,1.0,6.66666666666666629659e-01,1.5,NULL,1.018971968,0.00515,0.0,5316608,61440,593920,'8552be84709f2d46be3edd84b226baa4','0c68598adf1747102e24bed0de16f2c9',1.0);
INSERT INTO "attempts" VALUES('df28c72a','1-2','/home/user/flow/w.toml','pack','local','node1',NULL,NULL,'succeeded','waiting on I/O',1,1.79820101831439495081e+09,1.79820101833620023725e+09,NULL,NULL,0.2,1.33333333333333331482e-01,3.00000000000000044408e-01,NULL,1.116000224,0.030775,0.08718936,6103040,98304,217088,'da5e41877e3e78a057c59d2a071e9968','f3b75ce3e99ef6af2298f7eb8871d2c8',0.2);
CREATE TABLE samples (
        run TEXT, attempt TEXT, seconds REAL, cpu_seconds REAL, peak_bytes INTEGER,
        read_bytes INTEGER, written_bytes INTEGER, PRIMARY KEY (run, attempt, seconds));
INSERT INTO "samples" VALUES('df28c72a','1-1',0.504973663,0.0,3170304,61440,589824);
INSERT INTO "samples" VALUES('df28c72a','1-2',0.500372921,0.02,3178496,98304,0);
CREATE INDEX by_workflow ON attempts (workflow, submitted);
COMMIT;
PRAGMA user_version = 1;
