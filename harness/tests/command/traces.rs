//! `--trace`.

use std::fs;

use super::*;

fn trace(status: i32, arguments: &str, name: &str) -> String {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(name);
    shmlink(status, &format!("run {arguments} --trace '{}'", path.display()));
    fs::read_to_string(path).unwrap()
}

fn records(arguments: &str) -> Vec<Value> {
    let json: Value = serde_json::from_str(&trace(0, arguments, "a run.JSON")).unwrap();
    json["traceEvents"].as_array().unwrap().clone()
}

#[test]
fn a_chrome_trace_has_a_track_for_each_rank_and_a_flow_for_each_message() {
    for on in ["sim", "processes"] {
        let records = records(&format!("ring --on {on} --ranks 3 --messages 5"));
        let with =
            |field: &str, value: &str| Vec::from_iter(records.iter().filter(|r| r[field] == value));
        assert_eq!(with("name", "thread_name").len(), 3);
        assert_eq!([with("ph", "s").len(), with("ph", "f").len()], [15, 15]);
        for end in with("ph", "f") {
            let start = with("ph", "s").into_iter().find(|start| start["id"] == end["id"]).unwrap();
            assert!(start["ts"].as_f64() <= end["ts"].as_f64() && start["tid"] != end["tid"]);
        }
    }
}

#[test]
fn a_chrome_trace_marks_faults_sleeps_stalls_and_kills() {
    for on in ["sim", "processes"] {
        let faults = "--reliable --drop 0.2 --kill 1 --stall 2";
        let records = records(&format!("ring --on {on} --messages 40 --size 8 {faults}"));
        for words in ["dropped", "sleeps", "is killed", "is stopped", "goes on", "repeats a frame"]
        {
            let has_it = |record: &Value| record["name"].as_str().unwrap().contains(words);
            assert!(records.iter().any(has_it), "{on}: nothing {words}");
        }
    }
}

#[test]
fn a_diagram_and_the_text_show_the_fault_that_caused_the_violation() {
    let lossy =
        "many-to-one --on sim --ranks 2 --messages 60 --size 8 --fault 1:30:drop --no-shrink";
    let (svg, text) = (trace(1, lossy, "run.svg"), shmlink(1, &format!("run {lossy}")).out);
    for words in ["rank 1 sends message 30 to rank 0", "rank 1 has message 30 to rank 0 dropped"] {
        assert!(svg.contains(words) && text.contains(words), "{words}\n{text}");
    }
    assert!(svg.contains("lost: message 30 from rank 1 to rank 0"));
}
