//! One client's pipeline serves waiters in its own order, wherever their keys are.

use crate::harness::{Value, each_setup};

#[test]
fn a_pipelines_first_push_serves_the_waiter() {
    each_setup(|setup| {
        let server = setup.start(&[]);
        let (mut pusher, mut waiter) = (server.connect(), server.connect());
        for n in 0..20 {
            waiter.send(&format!("BLPOP low{n} high{n} 0"));
            pusher.await_info("blocked_clients", "1");
            pusher.pipeline(&[
                format!("LPUSH high{n} first"),
                format!("LPUSH low{n} second"),
            ]);
            assert_eq!(waiter.read().items()[1], Value::bulk("first"));

            waiter.send(&format!("BLMOVE from{n} to{n} LEFT LEFT 0"));
            pusher.await_info("blocked_clients", "1");
            let replies = pusher.pipeline(&[format!("LPUSH from{n} job"), format!("DEL from{n}")]);
            assert_eq!((replies[1].int(), waiter.read()), (0, Value::bulk("job")));
        }
    });
}

#[test]
fn a_stream_read_holds_up_its_pipeline_only_if_it_waits() {
    each_setup(|setup| {
        let server = setup.start(&[]);
        let (mut writer, mut reader) = (server.connect(), server.connect());
        reader.write(b"XREAD STREAMS log 0\r\nINCR n\r\nXREAD block 0 STREAMS log 0\r\nINCR n\r\n");
        writer.await_info("blocked_clients", "1");
        assert_eq!(writer.run("GET n"), Value::bulk("1"));
        writer.run("XADD log 1-1 a b");
        let replies = [(); 4].map(|()| reader.read());
        assert_eq!((replies[2].items().len(), replies[3].int()), (1, 2));
    });
}
